"""The sources of tfpoint's compiled ops, and the builder that compiles them."""
