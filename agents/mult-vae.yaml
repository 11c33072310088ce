type: collaborative
ranker: mult-vae
