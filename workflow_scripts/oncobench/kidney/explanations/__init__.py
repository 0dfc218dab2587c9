"""Why a multimodal model gives a patient their score."""
