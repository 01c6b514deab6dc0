"""The stages that clean, thin, mix and divide records."""
