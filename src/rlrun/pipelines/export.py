"""`rlrun export`: a trained agent as an ONNX file, which has been checked against it."""

from pathlib import Path

import jax

from rlrun.core.errors import UsageError
from rlrun.inference.loading import open_to_deploy, restore_agent
from rlrun.inference.trained_agent import TrainedAgent
from rlrun.runs.files import replacing
from rlrun.system.importing import require_extra


def export(path: Path, out: Path, checkpoint: str, trusted: bool = False) -> dict[str, list[str]]:
    """Returns the file's `inputs` and `outputs`, in words."""
    if out.suffix.lower() != ".onnx":
        raise UsageError(f"The file's name must end in .onnx, which {out} does not.")
    require_extra("onnx", "Exporting")
    from rlrun.inference.onnx import model, verify

    saved = open_to_deploy(path, checkpoint, trusted)
    agent, deployed = restore_agent(saved)
    content = model.build_model(agent, deployed).SerializeToString()
    with jax.default_matmul_precision("highest"):  # As onnxruntime computes, also beside a GPU.
        verify.verify(content, TrainedAgent(saved), agent, deployed)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft:
        draft.write_bytes(content)
    ports = {"inputs": model.inputs_of(agent), "outputs": model.outputs_of(agent)}
    return {kind: list(map(str, each)) for kind, each in ports.items()}
