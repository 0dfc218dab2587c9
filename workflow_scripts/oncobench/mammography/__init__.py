"""The mammography study."""
