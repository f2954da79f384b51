"""Users' tables in, matrices and their encodings out. It knows no network."""
