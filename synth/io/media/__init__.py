"""Captions, images and videos."""
