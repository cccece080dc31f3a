"""How screening decides, as functions of arrays."""
