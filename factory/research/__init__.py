"""Keep the search's books: its generations, its calls to a model, and its reports."""
