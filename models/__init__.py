"""The history's types, the reference models and the checkers. Pure, and private."""
