"""Finding the face in a photo, so that skin is encoded at one scale however it was framed."""
