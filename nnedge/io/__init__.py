"""The plant's protocols, each behind `Port`."""
