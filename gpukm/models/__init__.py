"""What a fit returns: the base class `Model`, each kind of model, and the file that holds one."""
