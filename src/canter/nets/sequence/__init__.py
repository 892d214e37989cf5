"""Networks that read sequences: recurrent cells, transformers and a temporal U-Net."""
