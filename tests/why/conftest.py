from tests.context_mode.real import program, program_variable

__all__ = ["program", "program_variable"]
