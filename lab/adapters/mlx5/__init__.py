"""A ConnectX-5: enough of its firmware and data path for mlx5_core, libmlx5 and UCX."""
