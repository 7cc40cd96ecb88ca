"""Opening slides and photographs, finding their tissue and cutting them up."""
