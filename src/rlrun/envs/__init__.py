"""Environments. Autoreset conventions and Gymnasium itself end here."""
