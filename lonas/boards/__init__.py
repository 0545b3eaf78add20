"""What a network costs on a microcontroller, worked out from its TFLite operators. No torch."""
