"""The model, its file, and the migrations that open the files of earlier releases."""
