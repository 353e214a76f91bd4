"""The Python API that joins the layers. `footwork` itself offers its main functions."""
