"""The five networks that Ma et al. compare. Each is an encoder in front of the one `Decoder`."""
