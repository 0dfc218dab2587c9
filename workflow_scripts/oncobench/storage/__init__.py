"""Tables, atomic files, and the formats that users keep."""
