"""Published methods with handcrafted features."""
