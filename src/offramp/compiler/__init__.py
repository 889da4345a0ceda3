"""Python functions to machine code and PTX. `pipeline` names the stages, in order."""
