"""Logs in a table give the transitions that they mean, or a message that says where not."""

from pathlib import Path

import jax
import numpy as np
import pytest

from rlrun import Box, Choices, Continuous, Parts, Spaces, UsageError
from rlrun.data import sources
from rlrun.data.table import read_table, table_spaces
from support.helpers import cli, setup_of

pytestmark = pytest.mark.extras

CLEAN = """episode,step,obs_0,obs_1,action,reward,terminated
a,0,1.5,10,0,1,0
a,1,2.5,20,2,2,1
b,0,3.5,30,1,3,0
b,1,4.5,40,1,4,0
b,2,5.5,50,0,5,0
"""
LINES = CLEAN.splitlines()


def read(text, spaces=None, **columns):
    path = Path("log.csv")
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path, columns, spaces or table_spaces(path, columns), for_cloning=False)


def summary(steps):
    """The first entry of both observations, the action, the reward and how the episode ends."""
    ends = np.where(steps.terminated, "terminated", np.where(steps.truncated, "cut", ""))
    later = np.where(steps.terminated, 0, steps.next_obs.value[:, 0])
    columns = (steps.obs.value[:, 0], later, steps.action[:, 0], steps.reward, ends)
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


MEANT = [
    (1.5, 2.5, 0, 1, ""),
    (2.5, 0, 2, 2, "terminated"),
    (3.5, 4.5, 1, 3, ""),
    (4.5, 5.5, 1, 4, "cut"),
]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ", "),
        CLEAN + ",,,,,,\n\n",
        CLEAN.replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n"),
        "\n".join([LINES[0].upper(), *(LINES[n] for n in (5, 2, 3, 1, 4))]),
        "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(LINES)),
        "\n".join(",".join(reversed(line.split(","))) for line in LINES),
    ],
    ids=["clean", "Excel", "spaces", "blank rows", "words", "shuffled", "pandas index", "reversed"],
)
def test_a_table_as_people_save_it(text):
    assert summary(read(text)) == MEANT


def test_an_episode_may_have_a_name_that_could_stand_for_a_missing_value():
    assert summary(read(CLEAN.replace("a,", "NA,").replace("b,", "null,"))) == MEANT


def test_parquet_with_lists_and_names_of_its_own():
    import pyarrow.parquet

    table = {
        "sensors": [[1.5, 10], [2.5, 20], [3.5, 30], [4.5, 40], [5.5, 50]],
        "lever": [0, 2, 1, 1, 0],
        "profit": [1, 2, 3, 4, 5],
        "broke": [False, True, False, False, False],
    }
    pyarrow.parquet.write_table(pyarrow.table(table), path := Path("log.parquet"))
    columns = dict(zip(["obs", "action", "reward", "terminated"], table, strict=True))
    spaces = table_spaces(path, columns)
    assert spaces.obs == Box((2,), names=("sensors_0", "sensors_1"))
    assert spaces.action == Choices((3,), (0,), (), names=("lever",))
    assert summary(read_table(path, columns, spaces, for_cloning=False)) == MEANT


@pytest.mark.parametrize("last", ["", "NaN", "NA"])
def test_rows_with_their_own_next_observation_may_have_gaps_and_both_flags(last):
    steps = read(
        f"obs,action,reward,terminal,timeout,next_obs\n1,0,1,0,0,2\n2,1,2,0,0,3\n7,1,3,1,1,{last}\n"
    )
    assert summary(steps) == [(1, 2, 0, 1, ""), (2, 3, 1, 2, "cut"), (7, 0, 1, 3, "terminated")]


def test_a_column_of_lists_may_begin_with_an_empty_cell_that_is_not_needed():
    rows = ["obs,action,reward,terminal,next_obs", "[1 9],0,1,1,", "[2 9],1,2,0,[3 9]"]
    assert summary(read("\n".join(rows))) == [(1, 0, 0, 1, "terminated"), (2, 3, 1, 2, "cut")]


def test_columns_fill_an_envs_dicts_by_their_names():
    action = Parts((Choices((2,), (5,), ()), Continuous((10.0,), (30.0,), (1,))), ("drug", "dose"))
    spaces = Spaces(Parts((Box((1,)), Box((1,))), ("age", "weight")), action)
    steps = read(
        "obs_weight,obs_age,action_dose,action_drug,reward,terminated\n70,9,25,6,1,1", spaces
    )
    assert [spaces.array(steps.obs.value, leaf) for leaf in spaces.leaves] == [9, 70]
    assert steps.action.tolist() == [[1, 0.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("4.5", ""), "column 'obs_0', row 5: it is empty"),
        (CLEAN.replace("4.5", "NaN"), "column 'obs_0', row 5: nan is no finite number"),
        (CLEAN.replace("4.5", "#N/A"), "column 'obs_0', row 5: '#N/A' is no finite number"),
        (CLEAN.replace("4.5", '"4,5"'), "column 'obs_0', row 5: '4,5' is no finite number"),
        (CLEAN.replace(",2,1\n", ",2,7\n"), "column 'terminated', row 3: 7 is neither"),
        (CLEAN.replace("b,2", "b,3"), "column 'step', row 6: 3 does not follow"),
        (CLEAN.replace(",3,0\n", ",3,1\n"), "row 5: 'b' goes on after its episode has ended"),
        (CLEAN.replace("terminated", "done"), "terminated or ran out of time"),
        (CLEAN.replace("reward", "gain"), "expert.columns.reward"),
        (CLEAN.replace("obs_1", "obs_0"), "two columns named 'obs_0'"),
        (CLEAN.replace("obs_1", "rewards"), "could each be reward"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (LINES[0] + "\n", "no rows"),
    ],
    ids=lambda value: value[:30] if len(value) < 60 else "",
)
def test_what_is_missing_or_ambiguous_is_refused_by_column_and_row(text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_a_table_must_fit_the_env():
    with pytest.raises(UsageError, match=r"column 'action', row 3: 2 is not in Discrete\(2\)"):
        read(CLEAN, Spaces(Box((2,)), Choices.of(2)))
    with pytest.raises(UsageError, match="obs has 2 numbers"):
        read(CLEAN, setup_of("env=cartpole").agent.spaces)


@pytest.mark.parametrize("name", ["action_prob", "action_log_prob", "act_logprobs"])
def test_an_action_s_probability_is_no_part_of_it(name):
    steps = read("\n".join([f"{LINES[0]},{name}", *(f"{line},0.5" for line in LINES[1:])]))
    assert steps.action.shape == (4, 1)
    assert summary(steps) == MEANT


SEMICOLONS = CLEAN.replace(",", ";")


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".5", ",500").replace("1,500", "1,5"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + SEMICOLONS,
        "Pump 7, as exported\n\n" + SEMICOLONS,
        "State report,,,,,,\n,,,,,,\n" + CLEAN,
        CLEAN.replace("\nb,0", "\n   \nb,0"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",0\n", ",no\n").replace(",1\n", ",Yes\n"),
        CLEAN.replace("a,", "é,").encode("cp1252"),
        CLEAN.replace("a,", "1.1,").replace("b,", "1.10,"),
        CLEAN.replace("b,1", "b ,1"),
        CLEAN.replace("b,", "A,"),
        CLEAN.replace("episode", "Traj ID").replace("terminated", "isTerminal"),
    ],
    ids=lambda text: repr(text[:24]),
)
def test_a_table_as_other_programs_and_countries_save_it(text):
    assert summary(read(text)) == MEANT


def test_a_tsv_file_is_a_table():
    Path("log.TSV").write_text(CLEAN.replace(",", "\t"))
    spaces = sources.spaces_of("log.TSV", {})
    assert summary(sources.read_steps("log.TSV", {}, spaces, for_cloning=False)) == MEANT


def episodes(*ids):
    rows = [f"{id},{number},0,0" for number, id in enumerate(ids)]
    return "\n".join(["episode,obs,action,reward", *rows])


@pytest.mark.parametrize(
    ("first", "second"), [("1.1", "1.10"), ("7", "007"), (10**19 * 2, 10**19 * 2 + 1), ("a", "A")]
)
def test_ids_are_text(first, second):
    steps = read(episodes(first, first, second, second), terminated=[])
    assert summary(steps) == [(0, 1, 0, 0, "cut"), (2, 3, 0, 0, "cut")]


@pytest.mark.parametrize("odd", ["north", "North.", "NORTH"])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_an_episode_that_is_spelt_in_two_ways_is_refused_by_row(odd, place):
    ids = ["North"] * 3
    ids.insert(place, odd)
    with pytest.raises(UsageError, match=f"row {place + 2}: '{odd}' is among the steps of 'North'"):
        read(episodes(*ids), terminated=[])


def test_a_mistyped_episode_is_refused_and_interleaved_ones_are_read():
    with pytest.raises(UsageError, match="row 3: 'Nrth' is alone in the middle"):
        read(episodes("North", "Nrth", "North"), terminated=[])
    steps = read(episodes(*"ababcb"), terminated=[])
    assert summary(steps) == [(0, 2, 0, 0, "cut"), (1, 3, 0, 0, ""), (3, 5, 0, 0, "cut")]


def test_a_row_that_a_mistyped_episode_leaves_alone_is_named(caplog):
    assert len(read(episodes("<b>North</b>", "North", "North"), terminated=[]).reward) == 1
    assert "Row 2 of log.csv is left out, since its episode '<b>North</b>' has no" in caplog.text
    caplog.clear()
    read(CLEAN)
    assert "left out" not in caplog.text


WHOLE = SEMICOLONS.replace(".5", "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WHOLE.replace(";30;", ";1.234;"), "'obs_1', row 4: 1.234 is ambiguous"),
        (WHOLE.replace(";30;", ";1,234;"), "'obs_1', row 4: '1,234' is ambiguous"),
        (SEMICOLONS.replace(";30;", ";1,234;"), "row 4: '1,234' is ambiguous"),
        (SEMICOLONS.replace(".", ",").replace(";30;", ";1.234;"), "row 4: 1.234 is ambiguous"),
        (SEMICOLONS.replace(";30;", ";3,4;"), "row 4: '3,4' has another decimal mark"),
        (CLEAN.replace(",30,", ',"1,234",'), "row 4: '1,234' .* thousands separator"),
        (CLEAN.replace(",30,", ",(30),"), "row 4: .* is no finite number"),
        (CLEAN.replace(",30,", ",1e39,"), "'obs_1', row 4: 1e39 is infinite as float32"),
        (CLEAN.replace(",3,0", ",-1e39,0"), "'reward', row 4: -1e39 is infinite as float32"),
        ('obs,action,reward,terminal\n1,0,"[1, 5]",1', "'reward', row 2: .* takes one number"),
        ("obs,action,reward,terminal\n1,0,1,[1 0]", "'terminal', row 2: .* takes one number"),
        ("obs;action;reward;terminal\n[1,5 2,5];0;1;1", "'obs', row 2: .* no finite number"),
        ("obs,action,reward,terminal\n[1 2 ... 8 9],0,1,1", "shortened when it was printed"),
        ("Log\n\n" + CLEAN.replace("\nb,1,4.5", "\n\n \nb,1,x"), "'obs_0', row 9: 'x'"),
        (CLEAN.replace("a,", '"a\na",').replace("4.5", "x"), "'obs_0', row 5: 'x'"),
        (CLEAN.replace("4.5", "4,5"), "7 cells, and row 5, which begins with 'b', has 8"),
        (CLEAN.replace(",3,0", ',3,"0'), "a quote in row 4 is never closed"),
        (CLEAN + "Total,4,17.5,150,4,15,1", "row 7: 'Total' marks a summary"),
        ("\n".join(sorted(LINES)), "row 1 holds data, above the header in row 6"),
    ],
    ids=lambda value: "" if "\n" in value else value[-30:],
)
def test_a_number_is_never_guessed_and_its_row_is_the_spreadsheets(text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


@pytest.mark.parametrize("printed", [str, repr, lambda array: str(list(array))])
def test_arrays_as_numpy_prints_them_in_a_long_table(printed):
    array = np.arange(40, dtype=np.float32).reshape(2, 20) / 4
    steps = read("obs,action,reward,terminal\n" + f'"{printed(array)}",0,1,1\n' * 6000)
    np.testing.assert_array_equal(steps.obs.value, np.tile(array.ravel(), (6000, 1)))


def one_row(columns, spaces=None, **given):
    """A step that is cut short, with these cells."""
    cells = {"reward": 0, "terminated": 0} | columns
    return read(f"{','.join(cells)}\n{','.join(map(str, cells.values()))}", spaces, **given)


@pytest.mark.parametrize(
    ("names", "given"),
    [
        ("Obs_a Obs_b Next_Obs_b Next_Obs_a", {}),
        ("obs_a obs_b next_state_B next_state_A", {}),
        ("obs_0 obs_1 obs_next_1 obs_next_0", {}),
        ("obs0 obs1 obs1_next obs0_next", {}),
        ("state_a state_b state_next_b state_next_a", {}),
        ("obs_a obs_b obs_b_prime obs_a_prime", {}),
        ("obs_a obs_b obs_tp1_b obs_tp1_a", {}),
        ("obs_a obs_b obs_b_after obs_a_after", {}),
        ("obs_a obs_b new_obs_b new_obs_a", {}),
        ("obs_a obs_b nextObsB nextObsA", {}),
        ("obs_t_a obs_t_b obs_t+1_b obs_t+1_a", {}),
        ("obs_a state_a next_state_a next_obs_a", {}),
        ("a b b_next a_next", {"obs": ["a", "b"]}),
        ("obs_a obs_next_a next_obs_next_a next_obs_a", {}),
    ],
)
def test_the_next_observation_is_matched_by_name(names, given):
    steps = one_row(dict(zip(names.split(), (1, 2, 4, 3), strict=True), action=0), **given)
    assert (steps.obs.value.tolist(), steps.next_obs.value.tolist()) == ([[1, 2]], [[3, 4]])


@pytest.mark.parametrize("names", ["obs obs_next", "state state_next", "obs obs'", "Obs NextObs"])
def test_a_list_may_be_the_next_observation(names):
    steps = one_row(dict(zip(names.split(), ("[1 2]", "[3 4]"), strict=True), action=0))
    assert (steps.obs.value.tolist(), steps.next_obs.value.tolist()) == ([[1, 2]], [[3, 4]])


@pytest.mark.parametrize("later", ["obs_a_next", "next_obs_a next_obs_c"])
def test_a_next_observation_that_does_not_match_is_refused(later):
    with pytest.raises(UsageError, match=r"expert\.columns\.next_obs"):
        one_row(dict.fromkeys(["obs_a", "obs_b", "action", *later.split()], 0))


@pytest.mark.parametrize(
    ("columns", "order"),
    [
        ({"Obs_1": 1, "obs_10": 3, "obs_2": 2}, ("1", "2", "10")),
        ({"obs_pos_1": 2, "obs_pos_0": 1, "obs_fuel": 3}, ("pos_0", "pos_1", "fuel")),
        ({"obs_x0": 1, "obs_y0": 2, "obs_x1": 3}, ("x0", "y0", "x1")),
        ({"obs_pos": "[1 2]", "state.speed": 3}, ("pos_0", "pos_1", "speed")),
        (
            {"obs_orders": 1, "obs_new_orders": 2, "obs_next_delivery": 3},
            ("orders", "new_orders", "next_delivery"),
        ),
        ({"obs_x": "[1 2]", "obs_new_x": 3}, ("x_0", "x_1", "new_x")),
        ({"obs_0": 1, "obs_1": 2, "obs_2": 3, "state_value": 9}, ("0", "1", "2")),
    ],
)
def test_the_entries_of_an_observation_have_the_columns_names(columns, order):
    steps = one_row(columns | {"action": 0, "terminated": 1})
    assert steps.obs.value.tolist() == [[1, 2, 3]]
    assert table_spaces(Path("log.csv"), {}).obs.names == order


@pytest.mark.parametrize(
    "name",
    ["action_logp", "Action LogP", "action_prob_0", "action_logits", "action_value", "action_next"],
)
def test_what_is_logged_about_an_action_is_no_part_of_it(name):
    assert one_row({"obs": 0, "action": 1, name: 0.5, "terminated": 1}).action.shape == (1, 1)


def test_an_action_may_have_parts_that_sound_like_those():
    columns = {"obs": 0, "action_type": 1, "action_value": 0.5, "action_probe": 1, "terminated": 1}
    assert one_row(columns).action.shape == (1, 3)


@pytest.mark.parametrize(
    ("keys", "columns"),
    [
        (("price", "stock"), {"OBS_STOCK": 2, "OBS_PRICE": 1}),
        (("price", "unit_price"), {"obs_unit_price": 2, "obs_price": 1}),
        (("price", "unit_price"), {"Obs Unit Price": 2, "Obs Price": 1}),
        (("x", "x1"), {"obs_x1": 2, "obs_x": 1}),
        (("v", "V"), {"obs_V": 2, "obs_v": 1}),
        (("piece", "next_piece"), {"obs_next_piece": 2, "obs_piece": 1}),
    ],
)
def test_a_column_goes_to_the_key_that_fits_it_best(keys, columns):
    spaces = Spaces(Parts((Box((1,)), Box((1,))), keys), Choices.of(2))
    steps = one_row(columns | {"action": 0, "terminated": 1}, spaces)
    assert [spaces.array(steps.obs.value, leaf) for leaf in spaces.leaves] == [1, 2]


def test_nested_keys_and_numbered_columns_are_matched_by_name():
    arm = Parts((Box((2,)),), ("pos",))
    spaces = Spaces(Parts((arm, arm), ("left", "right")), Choices.of(2))
    names = ["obs_right_pos_1", "obs_right_pos_0", "obs_left_pos_1", "obs_left_pos_0"]
    steps = one_row(dict(zip(names, (4, 3, 2, 1), strict=True), action=0, terminated=1), spaces)
    found = [spaces.array(steps.obs.value, leaf).tolist() for leaf in spaces.leaves]
    assert found == [[[1, 2]], [[3, 4]]]


def test_spaces_that_have_names_take_another_table_by_them():
    rows = ["obs_stock,obs_price,act_buy,act_sell,reward,terminal", "1,2,0,7,0,1", "3,4,1,5,0,1"]
    first, spaces = read("\n".join(rows)), table_spaces(Path("log.csv"), {})
    assert (spaces.obs.names, spaces.action.names) == (("stock", "price"), ("buy", "sell"))
    other = "\n".join(",".join(reversed(row.upper().split(","))) for row in rows)
    np.testing.assert_equal(jax.tree.leaves(read(other, spaces)), jax.tree.leaves(first))
    with pytest.raises(UsageError, match="has 'price' among"):
        read(other.replace("PRICE", "COST"), spaces)


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_done_and_one_other_flag_say_how_an_episode_ended(flag):
    flags = ["0,0", "1,1", "0,0", "1,0"] if flag == "truncated" else ["0,0", "1,0", "0,0", "1,1"]
    rows = [f"{number},0,0,{each}" for number, each in enumerate(flags)]
    steps = read("\n".join([f"obs,action,reward,done,{flag}", *rows]))
    assert summary(steps) == [(0, 1, 0, 0, "cut"), (2, 3, 0, 0, ""), (3, 0, 0, 0, "terminated")]


def test_a_mask_within_the_observation_is_obeyed():
    spaces = Spaces(Parts((Box((2,)),), ("action_mask",)), Choices.of(2), masked=True)
    steps = one_row({"obs_action_mask": "[0 1]", "action": 1, "terminated": 1}, spaces)
    assert steps.obs.mask.tolist() == [[[False, True]]]


def test_a_column_of_times_gets_the_notice_that_an_env_would(caplog):
    rows = [f"{1_700_000_000 + n},{1000 + n},0,0,1" for n in range(5)]
    read("\n".join(["obs_time,obs_level,action,reward,terminal", *rows]))
    (notice,) = [message for message in caplog.messages if "float32" in message]
    assert "'obs_time' of log.csv is near 1.7e+09" in notice


def test_check_and_a_run_show_each_columns_role_once():
    Path("log.csv").write_text("obs_b,obs_a,action,action_logp,obs_b_next,obs_a_next\n1,2,0,0,3,4")
    roles = (
        "obs (in order): obs_b, obs_a; action: action; next_obs: obs_b_next, obs_a_next; "
        "not used: action_logp"
    )
    line = "env=none algo=bc expert.data_path=log.csv model.hidden=[8] log.tensorboard=false"
    checked, trained = cli(f"check {line}"), cli(f"train {line} train.steps=1 run_dir=run")
    assert roles in checked.stdout and roles not in checked.stderr
    assert trained.stderr.count(roles) == 1 and roles in trained.stderr.splitlines()[0]
    Path("log.csv").write_text("obs_a,obs_b,action\n2,1,0")
    assert "obs (by name): obs_a, obs_b;" in cli(f"check {line} init.from=run").stdout
