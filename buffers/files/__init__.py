"""The .npz format, described in docs/formats.md."""
