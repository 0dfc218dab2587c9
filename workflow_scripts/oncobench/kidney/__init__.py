"""The multimodal survival study."""
