"""Shapes to graded tetrahedra, with gmsh."""
