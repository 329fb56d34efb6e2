"""The entry points and the result of estimates that need no fit."""
