"""More than two classes, as a set of binary problems that share kernel work."""
