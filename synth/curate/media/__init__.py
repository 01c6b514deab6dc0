"""`synth media`: images, sound, video and sensor data."""
