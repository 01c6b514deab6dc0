"""`synth split`, whose rule `encode --validation` follows too."""
