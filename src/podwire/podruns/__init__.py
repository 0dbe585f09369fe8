"""What a PodRun stands for, as pure functions: its checks, its pods and their Services."""
