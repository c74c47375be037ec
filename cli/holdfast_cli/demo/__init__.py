"""The demo: one module for each chapter, and the stage that they act on."""
