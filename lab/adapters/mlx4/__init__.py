"""A ConnectX-3: the control path that mlx4_core needs. It moves no data."""
