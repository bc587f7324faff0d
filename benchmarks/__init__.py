"""Times tfpoint against its peers. Run `make bench`."""
