"""Models and their duals as text and LaTeX."""
