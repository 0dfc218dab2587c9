"""One file per multimodal model."""
