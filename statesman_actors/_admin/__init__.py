"""Export, restore, verify and surveys. They work from what is stored, with no application code."""
