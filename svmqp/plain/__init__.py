"""Where version 0.1.0 kept ``QPSolution``. Its pickles name this place."""
