"""Rules and judges that say what is wrong with an example."""
