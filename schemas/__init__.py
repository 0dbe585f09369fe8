"""What travels on each topic, and how it is encoded."""
