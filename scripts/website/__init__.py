"""What MkDocs runs to build the site: the gallery, the reference and the mathematics."""
