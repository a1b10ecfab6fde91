"""What a run shows as it goes: CSV, TensorBoard, the progress bar and curves."""
