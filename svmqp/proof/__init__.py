"""What holds of an answer, worked out from the data alone and never from a solver's word."""
