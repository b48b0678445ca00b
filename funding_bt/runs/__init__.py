"""The run folder: its manifest, its forecast table, and how both are written and read."""
