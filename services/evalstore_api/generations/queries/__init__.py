"""The SQL of generations, a module for each noun."""
