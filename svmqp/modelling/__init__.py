"""The modelling language, and its lowering to rows."""
