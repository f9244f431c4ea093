"""The fetch step: a paced loop over one of two transports."""
