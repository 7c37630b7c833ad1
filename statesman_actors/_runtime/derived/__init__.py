"""Derived states: computing them, knowing when a result still holds, and watching them."""
