defaults: [monai]
