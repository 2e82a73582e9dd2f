"""`ab mail move`, which moves a context's mail from one store to another."""
