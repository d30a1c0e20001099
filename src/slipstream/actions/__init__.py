"""What a user can ask and do, each written once for every interface. An action is one transaction."""
