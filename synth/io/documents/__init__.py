"""Reading documents. Each format's module has `extract(data, reading) -> Document`."""
